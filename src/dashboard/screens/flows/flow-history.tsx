import type { JSX } from "preact";
import { buildPath } from "../../../client/base-connection";
import type { EventPage, FlowEvent, FlowOperation, FlowRecord } from "../../../contracts/flows/flow";
import type { StepPage } from "../../../contracts/flows/steps";
import { Badge, Card, EmptyState, type Tone } from "../../components/layout";
import { QueryResult } from "../../components/query-result";
import { CursorPager, Table } from "../../components/table";
import { Time } from "../../components/time";
import { connection } from "../../lib/api";
import { formatAmount, formatElapsedTime, formatLabel } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { useRoute } from "../../lib/route";
import { WAIT_DESCRIPTIONS } from "./flow-status";

const MAX_EVENT_COUNT = 100;

const OPERATIONS: Record<FlowOperation, [label: string, tone: Tone]> = {
  create: ["Created", "neutral"],
  start: ["Started a step", "info"],
  wait: ["Waiting", "warning"],
  resume: ["Resumed", "info"],
  state: ["Saved its state", "neutral"],
  ping: ["Sent a heartbeat", "neutral"],
  finish: ["Succeeded", "success"],
  fail: ["Failed", "danger"],
  "cancel-request": ["Cancellation requested", "warning"],
  cancel: ["Cancelled", "neutral"],
  "mark-lost": ["Lost", "danger"],
};

function TimelineEntry({ event: { op, at, waitKind, currentStep } }: { event: FlowEvent }): JSX.Element {
  const [label, tone] = OPERATIONS[op];
  return (
    <li class={`tone-${tone}`}>
      <p>
        <span class="strong">{op === "wait" && waitKind ? `${label} for ${WAIT_DESCRIPTIONS[waitKind]}` : label}</span>{" "}
        {currentStep && <code>{currentStep}</code>}
      </p>
      <span class="muted">
        <Time at={at} />
      </span>
    </li>
  );
}

export function TimelineCard({ flow: { flowId, eventSeq } }: { flow: FlowRecord }): JSX.Element {
  const request = { flowId, tail: true, limit: MAX_EVENT_COUNT };
  const query = useQuery(
    () => connection.get<EventPage>("/flows/events", request),
    [flowId, eventSeq],
    POLL_INTERVAL_MS.never,
  );
  return (
    <Card
      title="Timeline"
      actions={
        query.result?.events.length === MAX_EVENT_COUNT && (
          <span class="muted">The latest {MAX_EVENT_COUNT} events</span>
        )
      }
    >
      <QueryResult query={query}>
        {({ events }) =>
          events.length === 0 ? (
            <EmptyState title="Its events are no longer kept" />
          ) : (
            <ol class="timeline card-body">
              {events.map((event) => (
                <TimelineEntry key={event.seq} event={event} />
              ))}
            </ol>
          )
        }
      </QueryResult>
    </Card>
  );
}

/** It is absent for a flow that does not use `flows.run`. */
export function StepsCard({ flow: { flowId } }: { flow: FlowRecord }): JSX.Element {
  const { before: after } = useRoute().parameters;
  const query = useQuery(
    () => connection.get<StepPage>(buildPath`/flows/${flowId}/steps`, { after }),
    [flowId, after],
    POLL_INTERVAL_MS.list,
  );
  return (
    <QueryResult query={query}>
      {({ steps, next }) =>
        steps.length > 0 && (
          <Card title="Steps">
            <Table
              label="Steps"
              rows={steps}
              getKey={({ name }) => name}
              columns={[
                { title: "Step", kind: "wide", render: ({ name }) => <code>{name}</code> },
                {
                  title: "Status",
                  render: ({ status }) => (
                    <Badge tone={status === "failed" ? "danger" : "success"}>{formatLabel(status)}</Badge>
                  ),
                },
                { title: "Attempts", kind: "number", render: ({ attempts }) => attempts },
                { title: "Duration", kind: "number", render: ({ durationMs }) => formatElapsedTime(durationMs) },
                { title: "Cost", kind: "number", render: ({ costUsd = 0 }) => formatAmount(costUsd) },
              ]}
            />
            <CursorPager nextCursor={next} />
          </Card>
        )
      }
    </QueryResult>
  );
}
