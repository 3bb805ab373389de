"""What every other package uses: errors, enums, text, JSON values, units and secrets."""
