import tiercel.nox

tiercel.nox.register()
