"""The front end for GologGym's Python callbacks, which are evaluated once with the state left unknown."""
