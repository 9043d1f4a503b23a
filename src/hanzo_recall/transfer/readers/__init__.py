"""One small reader for each format. `transfer.reading` says what a reader is."""
