# shellcheck shell=bash
# A one-node Trino for tests/servers.

TRINO_PASSWORD="blue\$her@n/#%41"

base64_url() {
  openssl base64 -A | tr '+/' '-_' | tr -d =
}

# trino_token KEY_FILE: a token for the user `tester`.
trino_token() {
  local claims
  claims=$(printf '{"alg":"HS256"}' | base64_url).$(printf '{"sub":"tester"}' | base64_url)
  echo "$claims.$(printf %s "$claims" | openssl dgst -sha256 -binary -hmac "$(openssl base64 -d -A <"$1")" | base64_url)"
}

# run_trino HTTP_PORT HTTPS_PORT POSTGRES_PORT, in a folder with server.key, server.pem and token.key.
# Over HTTP it takes any user's word, and over HTTPS it wants a password or a token.
# The catalog `pg` is PostgreSQL's database `postgres`, `memory` starts empty, and `tpch` makes up its rows.
run_trino() {
  local server=$TRINO_PREFIX/opt/trino-server plugin hash
  mkdir -p trino/etc/catalog trino/plugin
  cat server.key server.pem >trino/etc/server.pem
  cp token.key trino/etc
  cd trino || return
  # Each plugin takes time to load.
  for plugin in memory tpch postgresql password-authenticators; do ln -s "$server/plugin/$plugin" plugin/; done
  echo connector.name=memory >etc/catalog/memory.properties
  echo connector.name=tpch >etc/catalog/tpch.properties
  cat >etc/catalog/pg.properties <<PROPERTIES
connector.name=postgresql
connection-url=jdbc:postgresql://127.0.0.1:$3/postgres?sslmode=disable
connection-user=postgres
case-insensitive-name-matching=true
statistics.enabled=false
PROPERTIES
  hash=$(openssl kdf -keylen 20 -kdfopt digest:SHA1 -kdfopt "pass:$TRINO_PASSWORD" -kdfopt hexsalt:5a17 -kdfopt iter:1000 PBKDF2)
  echo "tester:1000:5a17:$(tr -d : <<<"$hash" | tr A-F a-f)" >etc/passwords
  printf '%s\n' password-authenticator.name=file file.password-file=etc/passwords >etc/password-authenticator.properties
  printf '%s\n' access-control.name=file security.config-file=etc/rules.json >etc/access-control.properties
  echo '{"system_session_properties": [{"user": "restricted", "allow": false}, {"allow": true}]}' >etc/rules.json
  cat >etc/config.properties <<PROPERTIES
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
discovery.uri=http://127.0.0.1:$1
http-server.http.port=$1
http-server.https.enabled=true
http-server.https.port=$2
http-server.https.keystore.path=etc/server.pem
http-server.authentication.type=PASSWORD,JWT
http-server.authentication.jwt.key-file=etc/token.key
http-server.authentication.allow-insecure-over-http=true
http-server.log.enabled=false
internal-communication.shared-secret=$(openssl rand -hex 32)
web-ui.enabled=false
tracing.enabled=false
task.concurrency=1
query.min-expire-age=2m
PROPERTIES
  # The packaged launcher needs a Python that the package lacks. The quick compiler alone suits so short a life.
  exec "$TRINO_PREFIX/bin/java" -Xmx2G -XX:+UseG1GC -XX:+ExitOnOutOfMemoryError -XX:TieredStopAtLevel=1 \
    -XX:ReservedCodeCacheSize=256M -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote \
    -Djdk.attach.allowAttachSelf=true -Dfile.encoding=UTF-8 -Duser.timezone=UTC \
    -Dconfig=etc/config.properties -cp "$server/lib/*" io.trino.server.TrinoServer
}
