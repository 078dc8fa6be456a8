# docker build -t geoshard .
# docker run geoshard produce kafka://broker:9092/raw --to kafka://broker:9092/events --group keyer --listen 0.0.0.0:9464
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home geoshard
COPY --from=build /installed/bin/geoshard /usr/local/bin/geoshard
USER 10001
WORKDIR /home/geoshard
# The command handles SIGTERM itself, and commits before it exits.
ENTRYPOINT ["geoshard"]
