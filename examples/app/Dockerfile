# BASE is an image that was built from the Dockerfile at the top of this repository.
ARG BASE
FROM $BASE
WORKDIR /srv
COPY *.py examples/app/
