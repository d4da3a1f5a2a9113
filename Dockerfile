# Two images: `api`, and `worker`, which adds the CPU build of torch and so can run everything.
ARG BASE=python:3.11.15-slim-bookworm

FROM ${BASE} AS libraries
# Names from pyproject.toml's optional dependencies, such as "cluster".
ARG EXTRAS=""
ENV PATH=/opt/wavekin/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# Only training needs torch and its exporter, and they are most of the size.
RUN python -m venv /opt/wavekin \
    && python -c "import sys, tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
extras = [project['optional-dependencies'][name] for name in sys.argv[1:]]; \
print(*sum(extras, project['dependencies']), sep='\n')" $EXTRAS > all.txt \
    && grep -v -E '^(torch|onnxscript)\b' all.txt > serving.txt \
    && pip install --constraint constraints.txt --requirement serving.txt

FROM libraries AS training
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
# --root sets aside what is new, so that the two images share all their other layers.
RUN pip download --constraint constraints.txt --index-url "$TORCH_INDEX" --no-deps --dest wheels torch \
    && pip install --constraint constraints.txt --root /added wheels/*.whl --requirement all.txt \
    && rm -r wheels

FROM libraries AS code
COPY . .
RUN pip install --no-deps --root /added .

FROM ${BASE} AS api
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/wavekin wavekin \
    && install -d -o wavekin -g wavekin /var/lib/wavekin \
        /run/secrets/admin /run/secrets/postgres /run/secrets/s3 /run/secrets/ray
COPY --from=libraries /opt/wavekin /opt/wavekin
COPY --from=code /added/opt/wavekin /opt/wavekin
ENV PATH=/opt/wavekin/bin:$PATH WAVEKIN_DATA_DIR=/var/lib/wavekin NUMBA_CACHE_DIR=/var/lib/wavekin/kernels
USER 10001:10001
WORKDIR /var/lib/wavekin
VOLUME /var/lib/wavekin
EXPOSE 8000
CMD ["wavekin", "serve", "--host", "0.0.0.0", "--no-worker"]

FROM api AS worker
COPY --from=training /added/opt/wavekin /opt/wavekin
CMD ["wavekin", "worker"]
