"""The routes. The app includes the `router` of each module here, with its lifespan.

Every path needs a valid key, except those that a module lists in `PUBLIC`, where a final `*`
stands for any ending.
"""
