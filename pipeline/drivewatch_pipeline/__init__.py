"""The node table, the lock-step runner, and the making of bundles. It joins monitors, controllers and sources."""
