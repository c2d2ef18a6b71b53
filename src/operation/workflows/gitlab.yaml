# Checks each merge request with Tallyline.
# Set the CI/CD variable TALLYLINE_SOURCE to the Git URL that Tallyline is installed from.
# Give each TALLYLINE_SECRET_* variable the environment scope `tallyline`, so that only the last job gets it.
.tallyline:
  image: rust:1
  variables:
    GIT_DEPTH: "0"
  cache:
    key: tallyline
    paths: [.tallyline-install]
  before_script:
    - export PATH="$CI_PROJECT_DIR/.tallyline-install/bin:$PATH"
    - command -v tallyline || cargo install --locked --root .tallyline-install --git "${TALLYLINE_SOURCE:?set this CI/CD variable}" tallyline
    # In a fork's pipeline, `origin` is the fork.
    - git fetch "$CI_SERVER_PROTOCOL://gitlab-ci-token:$CI_JOB_TOKEN@$CI_SERVER_FQDN/$CI_MERGE_REQUEST_PROJECT_PATH.git"
      "+$CI_MERGE_REQUEST_TARGET_BRANCH_NAME:refs/tallyline/base"
  artifacts:
    when: always
    reports:
      junit: tallyline.xml

tallyline-validate:
  extends: .tallyline
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - tallyline validate --format junit >tallyline.xml
    - tallyline plan --base refs/tallyline/base

tallyline-run:
  extends: .tallyline
  needs: [tallyline-validate]
  # The only job with secrets, and never for a fork.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  environment:
    name: tallyline
    action: access
  script:
    - tallyline run --changed-since refs/tallyline/base --format junit >tallyline.xml
