"""Several backends as one store.

| Idea | Files |
|---|---|
| A backend's handle | `backend`, `roles` |
| Following the config | `router`, `reload`, `commands`, `report`, `stranded` |
| Mirrors | `mirrors`, `replication`, `reconcile` |
| Changing the primary | `fence`, `primary`, `switch`, `failover` |
| Scope owners | `owners`, `moving` |
"""
