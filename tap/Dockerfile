# The engine's image: the official one, plus this package.
ARG VLLM=vllm/vllm-openai:v0.36.0
FROM ${VLLM}
COPY pyproject.toml README.md /opt/credence-tap/
COPY credence_tap /opt/credence-tap/credence_tap
RUN python3 -m pip install --no-cache-dir --no-deps /opt/credence-tap
