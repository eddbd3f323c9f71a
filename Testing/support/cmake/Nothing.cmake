# The stand-in has nothing to set up or to package.
