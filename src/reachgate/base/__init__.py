"""What every other package uses: errors, enums, text, JSON values, units, secrets and threads."""
