# One image for all the bundled controllers. Each is at the path that its installer starts, so an
# installation needs no change but the image's name. There is no ENTRYPOINT: some installers give only args.
# Open Cluster Management also runs its image as `/addon webhook-server`, which only its own program serves.
# For that, build on this image with `COPY --from=THEIR_IMAGE /addon /addon-upstream`.
FROM python:3.13-slim AS build
WORKDIR /build
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/setpoint \
    && /opt/setpoint/bin/pip install --no-cache-dir -c constraints.txt '.[ingress,karmada,ocm]'

FROM python:3.13-slim
COPY --from=build /opt/setpoint /opt/setpoint
RUN ln -s /opt/setpoint/bin/karmada-scheduler /bin/karmada-scheduler \
    && ln -s /opt/setpoint/bin/addon /addon \
    && ln -s /opt/setpoint/bin/ingress-operator /usr/bin/ingress-operator \
    && ln -s /opt/setpoint/bin/kata-manager /manager
ENV PATH=/opt/setpoint/bin:$PATH
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
CMD ["setpoint", "--help"]
