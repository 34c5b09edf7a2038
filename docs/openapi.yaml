openapi: 3.1.0
info:
  title: nodeready
  version: "1"
  description: Every route also takes HEAD and OPTIONS. Later releases may add fields, checks and reasons.
servers:
  - url: http://localhost:9440
paths:
  /ready: &ready
    parameters: &question
      - {name: verbose, in: query, allowEmptyValue: true, schema: {type: boolean}, description: List every check in a text answer.}
      - {name: fresh, in: query, allowEmptyValue: true, schema: {type: boolean}, description: Use only facts gathered after the request came.}
      - {name: fresh-limit, in: query, schema: {type: string, examples: [5s]}, description: "How long fresh waits for a probe, if less than 25 s."}
      - {name: stage, in: query, schema: {type: string}, description: "A stage or check, as in the path."}
      - {name: wait, in: query, schema: {type: string, examples: [30s]}, description: "Hold the answer until it is yes, for this long at most."}
      - {name: scope, in: query, schema: {$ref: "#/components/schemas/Scope"}, description: host leaves out faults that may be on other machines.}
      - {name: exclude, in: query, schema: {type: array, items: {type: string}}, description: Checks to leave out.}
      - {name: strict, in: query, schema: {type: array, items: {type: string}}, description: Checks whose warning fails.}
    get:
      summary: Whether the node can run pods
      responses:
        "200": {$ref: "#/components/responses/Ready"}
        "400": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/NotReady"}
  /readyz: *ready
  /ready/{name}: &named
    parameters: *question
    get:
      summary: Whether one stage or check is ready
      parameters:
        - {name: name, in: path, required: true, schema: {type: string, examples: [kubelet, etcd.health]}}
      responses:
        "200": {$ref: "#/components/responses/Ready"}
        "400": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/NotReady"}
  /readyz/{name}: *named
  /v1/report:
    parameters: *question
    get:
      summary: The report, whatever the verdict
      responses:
        "200":
          description: The report.
          content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
        "400": {$ref: "#/components/responses/Refusal"}
  /v1/history:
    get:
      summary: The last 256 changes of a check, oldest first
      responses:
        "200":
          description: The changes.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
  /livez:
    get:
      summary: Whether the daemon itself works
      responses:
        "200": {description: It judges., content: {text/plain: {schema: {const: ok}}}}
        "503": {description: It has stopped judging., content: {text/plain: {schema: {type: string}}}}
  /metrics:
    get:
      summary: Metrics for Prometheus, whatever the verdict
      responses:
        "200": {description: Prometheus' text format., content: {text/plain: {schema: {type: string, pattern: "^# HELP "}}}}
components:
  responses:
    Ready:
      description: Ready. The report comes in place of text for `Accept:application/json`.
      content:
        text/plain: {schema: {type: string, pattern: '^ok$|check passed\n$'}}
        application/json: {schema: {$ref: "#/components/schemas/Report"}}
    NotReady:
      description: Not ready, or not known to be. The text has a line for each cause, with its fix.
      content:
        text/plain: {schema: {type: string, minLength: 1}}
        application/json: {schema: {$ref: "#/components/schemas/Report"}}
    Refusal:
      description: A wrong value or name. The text says which.
      content: {text/plain: {schema: {type: string, minLength: 1}}}
  schemas:
    Stage: {enum: [host, runtime, kubelet, control-plane, node]}
    Status: {enum: [pass, warn, fail, blocked, unknown, skipped]}
    Scope: {enum: [host, cluster]}
    Lines: {type: array, items: {type: string}}
    Report:
      type: object
      description: For callers from other hosts, all text but the checks' ids is empty.
      required: [schema, time, node, layout, role, system, ready, stages, causes, checks]
      properties:
        schema: {const: 1}
        time: {type: string, format: date-time, description: When it was taken.}
        system:
          type: object
          description: What it was taken on. A value that is not known is null.
          properties:
            uptime_seconds: {type: [integer, "null"]}
            os: &version {type: [string, "null"]}
            kernel: *version
            kubelet: *version
            runtime: *version
            etcd: *version
            nodeready: *version
        node: {type: string}
        layout: {type: string, examples: [kubeadm, k3s, none]}
        role: {enum: [worker, control-plane, controller, etcd, unknown, ""]}
        ready: {type: boolean}
        stages: {type: object, propertyNames: {$ref: "#/components/schemas/Stage"}, additionalProperties: {type: boolean}}
        causes: {$ref: "#/components/schemas/Lines", description: "Ids of the failures that no other explains, most fundamental first."}
        checks: {type: array, items: {$ref: "#/components/schemas/Check"}}
    Check:
      type: object
      required: [id, status, scope, summary, evidence, fix, commands, measurements, quotes, since, since_known]
      properties:
        id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        reason: {type: string}
        scope: {$ref: "#/components/schemas/Scope"}
        summary: {type: string}
        evidence: {$ref: "#/components/schemas/Lines"}
        fix: {$ref: "#/components/schemas/Lines"}
        quotes: {$ref: "#/components/schemas/Lines", description: "Lines from other programs' logs, for root on the control socket only."}
        commands: {$ref: "#/components/schemas/Lines", description: The lines of fix that are shell commands.}
        measurements: {type: array, items: {$ref: "#/components/schemas/Measurement"}}
        since: {type: string, format: date-time}
        since_known: {type: boolean, description: "If false, since is only when it was first seen."}
        blocked_by: {type: string}
        stage: {$ref: "#/components/schemas/Stage", description: Only for one of the operator's own checks.}
    Measurement:
      type: object
      required: [resource, of, used, limit, text]
      properties:
        resource: {type: string, examples: [disk_bytes]}
        of: {type: string, description: Tells apart several of one resource.}
        used: {type: integer}
        limit: {type: integer, description: The use at which the check fails.}
        text: {type: string, examples: ["/var 41% used, eviction at 90%"]}
    History:
      type: object
      required: [schema, changes]
      properties:
        schema: {const: 1}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
    Change:
      type: object
      required: [seq, time, check, from, to, scope, summary, ready]
      properties:
        seq: {type: integer, description: Counts from 1 in each run of the daemon.}
        scope: {$ref: "#/components/schemas/Scope"}
        time: {type: string, format: date-time}
        check: {type: string}
        from: {$ref: "#/components/schemas/Status"}
        to: {$ref: "#/components/schemas/Status"}
        reason: {type: string}
        blocked_by: {type: string}
        summary: {type: string}
        ready: {type: boolean, description: Whether the node was ready after the change.}
