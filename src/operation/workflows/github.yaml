# Checks each pull request with Tallyline.
# Set the repository variable TALLYLINE_SOURCE to the Git URL that Tallyline is installed from.
name: Tallyline

# Not pull_request_target, which would hand a fork's SQL this repository's secrets.
on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    defaults:
      run:
        shell: bash
    env:
      BASE: origin/${{ github.base_ref }}
      SOURCE: ${{ vars.TALLYLINE_SOURCE }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/.cargo/bin/tallyline
          key: tallyline-${{ runner.os }}-${{ vars.TALLYLINE_SOURCE }}
      - name: Install
        if: steps.cache.outputs.cache-hit != 'true'
        # Away from the checkout, whose Cargo settings are the pull request's.
        working-directory: ${{ runner.temp }}
        run: cargo install --locked --git "${SOURCE:?set the repository variable TALLYLINE_SOURCE}" tallyline
      - name: Validate
        run: tallyline validate --format github
      - name: Plan
        run: tallyline plan --base "$BASE" --format markdown >>"$GITHUB_STEP_SUMMARY"
      - name: Run what changed
        # The only step with secrets, and never for a fork.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          # One line for each secret that a Resource names.
          TALLYLINE_SECRET_SHOP_URL: ${{ secrets.SHOP_URL }}
        run: tallyline run --changed-since "$BASE" --format github
