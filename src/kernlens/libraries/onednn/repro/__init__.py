"""A folder with which a library's maintainer can run a kernel, without kernlens or the model."""
