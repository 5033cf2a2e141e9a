"""Which URLs name a database. The config reads this without loading any driver."""

URL_START = r"sqlite(\+\w+)?:///.|postgres(ql)?(\+\w+)?://"
URL_FORMS = "must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME"
