"""`voxage serve`: uploads, live calls and a page. `running.run` starts it, and needs the extra."""
