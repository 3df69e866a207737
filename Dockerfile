# docs/installing.md says how to run this image: io_uring needs tuning/seccomp.json.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
RUN useradd --system --uid 999 --create-home --home-dir /var/lib/corelane corelane
COPY --from=build /usr/local/bin/corelane /usr/local/bin/
COPY tuning/container.properties /etc/corelane/corelane.properties
USER corelane
WORKDIR /var/lib/corelane
VOLUME /var/lib/corelane
EXPOSE 9092 8092
ENTRYPOINT ["corelane"]
CMD ["serve", "/etc/corelane/corelane.properties"]
