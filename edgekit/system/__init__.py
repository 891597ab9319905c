"""What every package needs: config, storage, units, errors, progress and text that is safe to show."""
