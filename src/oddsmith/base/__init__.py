"""What every layer needs: errors, notes, threads, progress and safe output."""
