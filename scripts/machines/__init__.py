"""The parts of scripts/check-machines."""
