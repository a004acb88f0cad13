# `runtime` runs the live services. `train` adds torch, for the steps that fit a bundle.
# Dependencies are installed before any source is copied, so that an edit does not install them again.
FROM python:3.12-slim-bookworm AS runtime-dependencies

RUN useradd --create-home --uid 1000 drivewatch && install -d -o drivewatch /data /bus
RUN pip install --no-cache-dir "uv>=0.9,<1"
ENV UV_SYSTEM_PYTHON=1 UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy PYTHONUNBUFFERED=1
WORKDIR /src
COPY pyproject.toml ./
RUN --mount=type=cache,target=/root/.cache/uv uv pip install -r pyproject.toml --extra carla
ENTRYPOINT ["drivewatch"]

FROM runtime-dependencies AS train-dependencies

# Without this option torch comes with several GB of CUDA packages. compose/gpu.yml leaves it out.
ARG TORCH_OPTION=--torch-backend=cpu
RUN --mount=type=cache,target=/root/.cache/uv uv pip install -r pyproject.toml --extra train $TORCH_OPTION

FROM runtime-dependencies AS wheel

COPY README.md LICENSE ./
COPY configs configs
COPY controller controller
COPY drivewatch drivewatch
COPY evaluation evaluation
COPY guard guard
COPY monitor monitor
COPY pipeline pipeline
COPY services services
COPY sim_bridge sim_bridge
RUN --mount=type=cache,target=/root/.cache/uv uv build --wheel --out-dir /wheel

FROM runtime-dependencies AS runtime

RUN --mount=from=wheel,source=/wheel,target=/wheel uv pip install --no-cache --no-deps /wheel/*.whl
USER drivewatch
WORKDIR /data

FROM train-dependencies AS train

RUN --mount=from=wheel,source=/wheel,target=/wheel uv pip install --no-cache --no-deps /wheel/*.whl
USER drivewatch
WORKDIR /data
