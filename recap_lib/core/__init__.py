"""What every program needs: errors, files, the store, workers, and the steps that use them."""
