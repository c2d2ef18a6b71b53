# From the repository's root: docker build -f deploy/Dockerfile -t tallyline .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/tallyline tallyline
COPY --from=build /usr/local/bin/tallyline /usr/local/bin/tallyline
USER 10001
WORKDIR /var/lib/tallyline
VOLUME /var/lib/tallyline
ENV TALLYLINE_STATE=sqlite:///var/lib/tallyline/state.db TALLYLINE_LISTEN=0.0.0.0:7420
EXPOSE 7420
ENTRYPOINT ["tallyline"]
CMD ["serve"]
