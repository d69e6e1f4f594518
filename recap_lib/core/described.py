"""How the library's objects show themselves."""

from collections.abc import Mapping


class Described:
    """A line of facts as its repr, and a table of them in Jupyter."""

    def _facts(self) -> Mapping[str, object]:
        raise NotImplementedError

    def __repr__(self) -> str:
        facts = "; ".join(f"{name}: {value}" for name, value in self._facts().items())
        return f"<{type(self).__name__} {facts}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        table = pd.Series(self._facts(), name=type(self).__name__).astype(str).to_frame()
        with pd.option_context("display.max_colwidth", None):
            return table.to_html(classes="tex2jax_ignore mathjax_ignore", border=0)
