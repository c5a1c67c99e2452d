"""What every screen of the console stands on: the app, its actions, views and dialogs."""
