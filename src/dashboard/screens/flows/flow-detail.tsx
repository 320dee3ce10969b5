import type { ComponentChildren, JSX } from "preact";
import { buildPath } from "../../../client/base-connection";
import type { FlowRecord, Wait } from "../../../contracts/flows/flow";
import { Icon } from "../../components/icon";
import { Card, DetailList, Notice, PageHeader, TextBlock } from "../../components/layout";
import { Meter } from "../../components/meter";
import { AgentName } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { Time } from "../../components/time";
import { connection } from "../../lib/api";
import { useDashboard } from "../../lib/context";
import { formatAmount, formatLabel } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildHref } from "../../lib/route";
import { findInitiativeId, FlowActions, ReviewButtons } from "./flow-actions";
import { StepsCard, TimelineCard } from "./flow-history";
import { FlowStatusBadge, WAIT_DESCRIPTIONS } from "./flow-status";

const formatJson = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

const renderFlowLink = (id: string | undefined): ComponentChildren =>
  id && <a href={buildHref("flows", { id })}>{id}</a>;

function getWaitEntries(wait: Wait): Record<string, ComponentChildren> {
  switch (wait.kind) {
    case "scheduled-tick":
      return { Due: <Time at={wait.dueAt} /> };
    case "human-review":
      return { Reviewer: wait.reviewerId };
    case "reply":
      return { Channel: wait.channel, From: wait.peer, Thread: wait.threadId };
    case "external-call":
      return { Service: wait.serviceId, Deadline: wait.deadline && <Time at={wait.deadline} /> };
    case "cross-agent-callback":
      return { Agent: wait.expectedAgentId, Thread: wait.threadId };
  }
}

function WaitCard({ flow, wait }: { flow: FlowRecord; wait: Wait }): JSX.Element {
  const { isOperator } = useDashboard();
  const isReview = wait.kind === "human-review";
  return (
    <Card
      title={`Waiting for ${WAIT_DESCRIPTIONS[wait.kind]}`}
      actions={
        flow.waitingSince !== null && (
          <span class="muted">
            Since <Time at={flow.waitingSince} />
          </span>
        )
      }
    >
      <div class="card-body stack">
        {isReview && <p class="question multiline">{wait.question}</p>}
        {isReview && wait.details && <TextBlock label="Details">{wait.details}</TextBlock>}
        <DetailList entries={getWaitEntries(wait)} />
        {isReview && isOperator && !findInitiativeId(flow) && flow.cancelRequestedAt === null && (
          <ReviewButtons flow={flow} question={wait.question} />
        )}
      </div>
    </Card>
  );
}

function CostCard({ flow: { flowId, costUsd, heldUsd, budgetUsd } }: { flow: FlowRecord }): JSX.Element {
  return (
    <Card
      title="Cost"
      actions={<a href={buildHref("spend", { flow: flowId, period: "all", tab: "calls" })}>Its calls</a>}
    >
      <div class="card-body stat-details">
        <p>
          <span class="stat-value">{formatAmount(costUsd)}</span>{" "}
          <span class="muted">{budgetUsd === null ? "no budget of its own" : `of ${formatAmount(budgetUsd)}`}</span>
        </p>
        {budgetUsd !== null && <Meter capUsd={budgetUsd} committedUsd={costUsd + heldUsd} heldUsd={heldUsd} />}
        {heldUsd > 0 && <p class="muted">{formatAmount(heldUsd)} more is held</p>}
      </div>
    </Card>
  );
}

function DetailsCard({ flow }: { flow: FlowRecord }): JSX.Element {
  const { wake, endedAt, stateJson, result } = flow;
  const entries = {
    Agent: <AgentName name={flow.controllerId} />,
    Step: flow.currentStep,
    Created: <Time at={flow.createdAt} />,
    Ended: endedAt && <Time at={endedAt} />,
    "Last verdict": wake?.verdict && `${formatLabel(wake.verdict)} by ${wake.by}`,
    Comment: wake?.comment,
    "Retry of": renderFlowLink(flow.retryOf),
    "Retried as": renderFlowLink(flow.successorId),
    "Cancelled by": flow.cancelRequestedBy,
    "Owner key": flow.ownerKey,
    "Idempotency key": flow.idempotencyKey,
  };
  const payloads = { State: Object.keys(stateJson ?? {}).length > 0 ? stateJson : null, Result: result };
  return (
    <Card title="Details">
      <div class="card-body stack">
        <DetailList entries={entries} />
        {Object.entries(payloads).map(
          ([label, value]) =>
            value != null && (
              <details key={label}>
                <summary>{label}</summary>
                <TextBlock label={label}>{formatJson(value)}</TextBlock>
              </details>
            ),
        )}
      </div>
    </Card>
  );
}

export function FlowDetail({ flowId }: { flowId: string }): JSX.Element {
  const { isOperator } = useDashboard();
  const query = useQuery(
    () => connection.get<FlowRecord>(buildPath`/flows/${flowId}`),
    flowId,
    POLL_INTERVAL_MS.status,
  );
  const { result: flow } = query;
  const initiativeId = flow && findInitiativeId(flow);
  return (
    <>
      <a class="back-link" href={buildHref("flows")}>
        <Icon name="previous" />
        All flows
      </a>
      <PageHeader
        title={flow?.goal ?? "Flow"}
        description={
          <>
            {flow && <FlowStatusBadge flow={flow} />} <code>{flowId}</code>
          </>
        }
      >
        {initiativeId ? (
          <a class="button" href={buildHref("initiatives", { show: "all", search: initiativeId })}>
            Open the initiative
          </a>
        ) : (
          flow && isOperator && <FlowActions flow={flow} />
        )}
      </PageHeader>
      <QueryResult query={query}>
        {(flow) => (
          <div class="column-grid">
            <div class="stack">
              {flow.failureReason && (
                <Notice tone="warning">
                  <span class="multiline">{flow.failureReason}</span>
                </Notice>
              )}
              {flow.status === "waiting" && flow.waitJson && <WaitCard flow={flow} wait={flow.waitJson} />}
              <StepsCard flow={flow} />
              <TimelineCard flow={flow} />
            </div>
            <div class="stack">
              <CostCard flow={flow} />
              <DetailsCard flow={flow} />
            </div>
          </div>
        )}
      </QueryResult>
    </>
  );
}
