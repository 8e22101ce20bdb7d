"""Finding a libdnnl, or fetching one."""
