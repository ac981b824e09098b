"""Optional dependencies."""

from importlib.util import find_spec

from recsmith.errors import MissingExtraError

# By extra: a module that shows it is there, and what pip installs for it.
EXTRAS = {
    "deep": ("torch", "torch"),
    "text": ("sentence_transformers", "sentence-transformers"),
    "images": ("transformers", "transformers torch"),
    "rerank": ("lightgbm", "lightgbm"),
    "serve": ("fastapi", "fastapi 'uvicorn[standard]' prometheus-client"),
    "index": ("faiss", "faiss-cpu"),
    "sql": ("duckdb", "duckdb"),
    "postgres": ("adbc_driver_postgresql", "adbc-driver-postgresql"),
    "delta": ("deltalake", "deltalake"),
    "lightning": ("lightning", "lightning"),
    "ray": ("ray", "'ray[tune]'"),
    "comet": ("comet_ml", "comet-ml"),
    "mlflow": ("mlflow", "mlflow-skinny sqlalchemy alembic"),
}


def has_extra(extra: str) -> bool:
    return find_spec(EXTRAS[extra][0]) is not None


def require_extra(extra: str, wanted_by: str) -> None:
    if not has_extra(extra):
        module, packages = EXTRAS[extra]
        raise MissingExtraError(
            f"{wanted_by} needs {module}; install it with: pip install {packages}"
            f" (recsmith's '{extra}' extra: pip install '.[{extra}]' in its folder)."
        )
