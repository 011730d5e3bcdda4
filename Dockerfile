# The gateway, the embedded engine and `credence fit`, for CPUs alone. docs/deploying.md has its use.
FROM mambaorg/micromamba:2.3.3

# pip's own torch would bring several gigabytes of CUDA libraries. The version is that of constraints.txt.
RUN micromamba install --yes --name base --channel conda-forge python=3.11 pip pytorch-cpu=2.13.0 \
    && micromamba clean --all --yes
ENV PATH=/opt/conda/bin:$PATH

# The dependencies have a layer of their own, which an edit of the source leaves in the cache.
COPY --chown=$MAMBA_USER pyproject.toml constraints.txt /tmp/source/
WORKDIR /tmp/source
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > /tmp/requirements.txt && pip install --no-cache-dir --constraint constraints.txt --requirement /tmp/requirements.txt
COPY --chown=$MAMBA_USER . /tmp/source
RUN pip install --no-cache-dir --no-deps /tmp/source

# A new volume takes the owner of the folder that it is mounted on.
USER root
RUN install --directory --owner=$MAMBA_USER /var/lib/credence
USER 57439
WORKDIR /var/lib/credence

ENV HF_HOME=/var/lib/credence/models CREDENCE_HOST=0.0.0.0 CREDENCE_LOG_FORMAT=json CREDENCE_METRICS_PORT=9464
EXPOSE 8000 9464
HEALTHCHECK --interval=10s --start-period=10m \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.getenv(\"CREDENCE_PORT\", 8000)}/ready', timeout=5)"]
ENTRYPOINT ["credence"]
CMD ["serve"]
