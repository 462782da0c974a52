# BASE is an image that was built from the Dockerfile at the top of this repository.
ARG BASE
FROM $BASE
USER 0
RUN pip install --no-cache-dir 'asyncpg>=0.30'
WORKDIR /srv
COPY *.py examples/postgres/
USER 65532:65532
