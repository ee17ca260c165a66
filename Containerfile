# Hotbay's two programs and a shell. packaging/image.sh gathers root/ and builds
# this, with Podman or Docker. Nothing is pulled, and nothing is run.
FROM scratch
COPY root/ /
ENV PATH=/usr/local/bin:/bin
LABEL org.opencontainers.image.title=hotbay
CMD ["hotbay", "--help"]
