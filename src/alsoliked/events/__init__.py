"""The events that are posted to a server: `log` has the interface of a store, and `stores` opens one."""
