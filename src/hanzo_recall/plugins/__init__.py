"""The seam that backends implement, and the registry that finds and starts them."""
