"""What the offers about a whole run share: planning its retry, following it and stopping it."""
