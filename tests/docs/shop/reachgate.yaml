# What the reference pages speak of without declaring it. A page's own YAML replaces this file.
settings: {timezone: UTC}
