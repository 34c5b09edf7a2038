openapi: 3.1.0
info:
  title: nodeready
  version: "1"
  description: Every route also takes HEAD and OPTIONS. Later releases may add fields, checks and reasons.
servers:
  - url: http://localhost:9440
paths:
  /ready:
    parameters: &question
      - {name: verbose, in: query, allowEmptyValue: true, schema: {type: boolean}, description: List every check in a text answer.}
      - {name: fresh, in: query, allowEmptyValue: true, schema: {type: boolean}, description: Use only facts gathered after the request came.}
      - {name: fresh-limit, in: query, schema: {type: string, examples: [5s]}, description: "How long fresh waits for a probe, if less than 25 s."}
      - {name: stage, in: query, schema: {type: string}, description: "A stage or check, as in the path."}
      - {name: wait, in: query, schema: {type: string, examples: [30s]}, description: "Hold the answer until it is yes, for this long at most."}
      - {name: stable-for, in: query, schema: {type: string, examples: [10s]}, description: "With a longer wait, answer yes only after it has been yes for this long."}
      - {name: scope, in: query, schema: {$ref: "#/components/schemas/Scope"}, description: host leaves out faults that may be on other machines.}
      - {name: exclude, in: query, schema: {type: array, items: {type: string}}, description: Checks to leave out.}
      - {name: strict, in: query, schema: {type: array, items: {type: string}}, description: "Checks whose warning fails: ids, patterns, or all."}
    get:
      operationId: getReady
      summary: Whether the node can run pods
      responses:
        "200": {$ref: "#/components/responses/Ready"}
        "400": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/NotReady"}
  /readyz:
    parameters: *question
    get:
      operationId: getReadyz
      summary: Whether the node can run pods
      responses:
        "200": {$ref: "#/components/responses/Ready"}
        "400": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/NotReady"}
  /ready/{name}:
    parameters: *question
    get:
      operationId: getReadyByName
      summary: Whether one stage or check is ready
      parameters:
        - {name: name, in: path, required: true, schema: {type: string, examples: [kubelet, etcd.health]}}
      responses:
        "200": {$ref: "#/components/responses/Ready"}
        "400": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/NotReady"}
  /readyz/{name}:
    parameters: *question
    get:
      operationId: getReadyzByName
      summary: Whether one stage or check is ready
      parameters:
        - {name: name, in: path, required: true, schema: {type: string, examples: [kubelet, etcd.health]}}
      responses:
        "200": {$ref: "#/components/responses/Ready"}
        "400": {$ref: "#/components/responses/Refusal"}
        "404": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/NotReady"}
  /v1/report:
    parameters: *question
    get:
      operationId: getReport
      summary: The report, whatever the verdict
      responses:
        "200":
          description: The report.
          content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
        "400": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/Refusal"}
  /v1/pods:
    get:
      operationId: getPods
      summary: The pods that have not started, and whose fault that is
      responses:
        "200": &pods {description: The pods., content: {application/json: {schema: {$ref: "#/components/schemas/Pods"}}}}
        "403": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/Refusal"}
  /v1/pods/{namespace}/{name}:
    get:
      operationId: getPod
      summary: The same for one pod. The list is empty if it has started, or is not on this node
      parameters:
        - {name: namespace, in: path, required: true, schema: {type: string, examples: [shop]}}
        - {name: name, in: path, required: true, schema: {type: string, examples: [web-0]}}
      responses:
        "200": *pods
        "400": {$ref: "#/components/responses/Refusal"}
        "403": {$ref: "#/components/responses/Refusal"}
        "503": {$ref: "#/components/responses/Refusal"}
  /v1/history:
    get:
      operationId: getHistory
      summary: The last 256 changes of a check, oldest first
      parameters:
        - &since {name: since, in: query, schema: {type: string, examples: ["12", "12@3405691582", "2h", "2026-01-31T09:00:00Z"]}, description: "Only the changes after this seq or event id, or from this time on, or in this last duration. A time with no offset is in UTC."}
      responses:
        "200":
          description: The changes.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
        "400": {$ref: "#/components/responses/Refusal"}
  /v1/watch:
    get:
      operationId: watchChanges
      summary: Each change, as it happens
      parameters:
        - *since
        - {name: Last-Event-ID, in: header, schema: {type: string, examples: ["12@3405691582"]}, description: "An event's id, which is SEQ@RUN. Overrides since."}
      responses:
        "200":
          description: Server-sent events. The data of hello is a Hello, and that of change a Change. gap says that changes were missed.
          content: {text/event-stream: {schema: {type: string}}}
        "400": {$ref: "#/components/responses/Refusal"}
  /v1/checks:
    get:
      operationId: getCatalogue
      summary: The version, and every stage, check and reason
      responses:
        "200":
          description: The catalogue.
          content: {application/json: {schema: {$ref: "#/components/schemas/Catalogue"}}}
  /livez:
    get:
      operationId: getLive
      summary: Whether the daemon itself works
      responses:
        "200": {description: It judges., content: {text/plain: {schema: {const: ok}}}}
        "503": {description: It has stopped judging., content: {text/plain: {schema: {type: string}}}}
  /metrics:
    get:
      operationId: getMetrics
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
        application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Report"}, {$ref: "#/components/schemas/Error"}]}}
    Refusal:
      description: A wrong value or name, or a daemon that stops. For pods also another host without http.remote-detail (403), or pods that cannot be listed (503).
      content:
        text/plain: {schema: {type: string, minLength: 1}}
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
  schemas:
    Stage: {enum: [host, runtime, kubelet, control-plane, node]}
    Status: {enum: [pass, warn, fail, blocked, unknown, skipped]}
    Scope: {enum: [host, cluster]}
    Lines: {type: array, items: {type: string}}
    Report:
      type: object
      description: For callers from other hosts, all text but the checks' ids is empty.
      required: [verdict, message, all_transient, question, notices, schema, time, node, layout, role, system, ready, stages, causes, checks]
      properties:
        schema: {const: 1}
        verdict: {enum: [ready, not ready, cannot tell, does not apply], description: Only ready gives 200.}
        message: {type: string, description: "The verdict and its first cause, in one line."}
        all_transient: {type: boolean, description: "It is not ready, and every cause is expected to pass by itself."}
        question:
          type: object
          required: [stage, scope, exclude, strict]
          properties:
            stage: {type: string, description: A stage or a check.}
            scope: {$ref: "#/components/schemas/Scope"}
            exclude: {$ref: "#/components/schemas/Lines"}
            strict: {$ref: "#/components/schemas/Lines"}
        notices: {$ref: "#/components/schemas/Lines", description: What was ignored because it belongs to another release.}
        silences: {type: array, items: {$ref: "#/components/schemas/Silence"}}
        maintenance: {oneOf: [{type: "null"}, {$ref: "#/components/schemas/Silence"}], description: The one that ends last.}
        time: {type: string, format: date-time, description: When it was taken.}
        system:
          type: object
          description: What it was taken on. A value that is not known is null. The kubelet's version is the one that it last reported.
          properties:
            uptime_seconds: {type: [integer, "null"]}
            os: &version {type: [string, "null"]}
            kernel: *version
            kubelet: *version
            runtime: *version
            etcd: *version
            nodeready: *version
            inventory:
              type: [array, "null"]
              description: What `wait --baseline` expects to find again.
              items:
                type: object
                required: [kind, name, count]
                properties:
                  kind: {enum: [device, gpu-driver, csi-driver, etcd-member]}
                  name: {type: string}
                  count: {type: integer}
        node: {type: string}
        layout: {type: string, examples: [kubeadm, k3s, none], description: "A distribution, custom, unknown or none."}
        role: {enum: [worker, control-plane, controller, etcd, unknown, ""]}
        ready: {type: boolean, description: The answer to the question.}
        stages: {type: object, propertyNames: {$ref: "#/components/schemas/Stage"}, additionalProperties: {type: boolean}}
        causes: {$ref: "#/components/schemas/Lines", description: "Ids of the failures that no other explains, most fundamental first."}
        checks: {type: array, items: {$ref: "#/components/schemas/Check"}, description: The operator's own come last.}
    Check:
      type: object
      required: [id, status, scope, summary, evidence, fix, commands, steps, measurements, quotes, since, since_known, transient]
      properties:
        id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        reason: {type: string, description: Absent on pass and skipped.}
        scope: {$ref: "#/components/schemas/Scope"}
        summary: {type: string}
        evidence: {$ref: "#/components/schemas/Lines", description: What nodeready saw.}
        fix: {$ref: "#/components/schemas/Lines"}
        quotes: {$ref: "#/components/schemas/Lines", description: "Lines from other programs' logs, for root on the control socket only."}
        commands: {$ref: "#/components/schemas/Lines", description: The lines of fix that are shell commands. One in which a name would be read as a flag is left out.}
        steps: &steps
          type: array
          description: The fix, step by step.
          items:
            type: object
            required: [text, command, alternative, destructive, other_host]
            properties:
              text: {type: [string, "null"]}
              command: {type: [string, "null"]}
              alternative: {type: boolean, description: It is another way than the steps before it.}
              destructive: {type: boolean, description: "Its command removes, moves or stops something, or lifts a protection."}
              other_host: {type: boolean, description: Its command is for the host that the text names.}
        measurements: {type: array, items: {$ref: "#/components/schemas/Measurement"}}
        since: {type: string, format: date-time, description: When it got this status and reason.}
        transient: {type: boolean, description: It is expected to pass by itself.}
        since_known: {type: boolean, description: "If false, since is only when it was first seen."}
        blocked_by: {type: string, description: Only on blocked.}
        required: {type: boolean, description: "Only if true: the config makes it fail where it would warn."}
        remedy: {$ref: "#/components/schemas/Remedy", description: "Present with reason, except on blocked."}
        silenced: {$ref: "#/components/schemas/Silence", description: "Its own silence, or that of the cause that blocks it."}
        stage: {$ref: "#/components/schemas/Stage", description: Only for one of the operator's own checks.}
    Pods:
      type: object
      required: [schema, time, node, pods]
      properties:
        schema: {const: 1}
        time: {type: string, format: date-time}
        node: {type: string}
        pods: {type: array, items: {$ref: "#/components/schemas/WaitingPod"}, description: Oldest first.}
    WaitingPod:
      type: object
      required: [pod, step, since, fault, summary, evidence, steps]
      properties:
        pod: {type: string, examples: [shop/web-0]}
        step: {enum: [kubelet, volumes, sandbox, image, container], description: The step of its start that it is at.}
        since: {type: string, format: date-time, description: When it came to that step.}
        fault: {enum: [node, pod, cluster, unknown]}
        check: {type: string, description: "The check that names the cause, if one does."}
        summary: {type: string}
        evidence: {$ref: "#/components/schemas/Lines"}
        error: {type: string, description: "The kubelet's or the runtime's words, for root on the control socket only."}
        steps: *steps
    Remedy:
      description: The kind of action that ends a fault.
      enum: [none, restart, reboot, replace, manual]
    Silence:
      type: object
      required: [by, why, until]
      properties:
        covers: {type: string, description: CHECK or CHECK/REASON. Maintenance has none.}
        by: {type: string}
        why: {type: string}
        until: {type: string, format: date-time}
    Measurement:
      type: object
      required: [resource, of, used, limit, text]
      properties:
        resource: {type: string, examples: [disk_bytes]}
        of: {type: string, description: Tells apart several of one resource.}
        used: {type: integer}
        limit: {type: integer, description: The use at which the check fails.}
        text: {type: string, examples: ["/var 41% used, eviction at 90%"]}
    Error:
      type: object
      required: [schema, error]
      properties:
        schema: {const: 1}
        error:
          type: object
          required: [code, message]
          properties:
            code: {type: string, examples: [bad-request, not-found, method-not-allowed, forbidden, cannot-probe, stopping]}
            message: {type: string}
    Hello:
      type: object
      required: [schema, run, seq, ready]
      properties: {schema: {const: 1}, run: {type: integer}, seq: {type: integer}, ready: {type: boolean}}
    Catalogue:
      type: object
      required: [schema, version, stages, checks, reasons]
      properties:
        schema: {const: 1}
        version: {type: string}
        stages:
          type: array
          items:
            type: object
            required: [name, includes]
            properties: {name: {$ref: "#/components/schemas/Stage"}, includes: {type: array, items: {$ref: "#/components/schemas/Stage"}}}
        checks:
          type: array
          items:
            type: object
            required: [id, title, why, stage, kind, reasons]
            properties:
              id: {type: string}
              title: {type: string}
              why: {type: string}
              stage: {$ref: "#/components/schemas/Stage"}
              kind: {enum: [essential, can-fail, only-warns, custom]}
              reasons: {$ref: "#/components/schemas/Lines"}
        reasons:
          type: array
          items:
            type: object
            required: [name, meaning, fix, remedy]
            properties: {name: {type: string}, meaning: {type: string}, fix: {type: string}, remedy: {$ref: "#/components/schemas/Remedy"}}
    History:
      type: object
      required: [schema, run, complete, changes]
      properties:
        run: {type: integer, description: Differs after each restart of the daemon.}
        complete: {type: boolean, description: False if changes after since may have been missed.}
        schema: {const: 1}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
    Change:
      type: object
      description: >-
        Each change of the verdict comes with one. A check's first pass is left out, unless it makes the node ready.
        A check that a reload adds or removes goes from or to skipped.
      required: [seq, time, check, from, to, silenced, scope, summary, ready]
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
        silenced: {type: boolean, description: "A silence keeps the check from counting. When one begins or ends, from and to may be the same."}
        ready: {type: boolean, description: Whether the node was ready after the change.}
