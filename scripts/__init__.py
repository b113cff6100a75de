"""Programs for those who work on detox. Each starts the app itself, and needs the dev extras."""
