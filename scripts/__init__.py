"""Programs for those who work on detox. They need the dev extras."""
