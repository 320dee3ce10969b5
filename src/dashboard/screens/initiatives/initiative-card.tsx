import type { JSX } from "preact";
import type {
  DigestItem,
  Initiative,
  InitiativeLink,
  InitiativeRecord,
  PhaseStatus,
} from "../../../contracts/initiatives/initiative";
import { Button } from "../../components/button";
import { showDialog } from "../../components/dialog";
import { Badge, Card, Notice, type Tone } from "../../components/layout";
import { Time } from "../../components/time";
import { initiativesClient } from "../../lib/api";
import { useDashboard } from "../../lib/context";
import { formatAmount, formatLabel } from "../../lib/format";
import { InitiativeDialog } from "./initiative-dialog";

const PHASE_TONES: Record<PhaseStatus, Tone> = {
  pending: "neutral",
  "in-progress": "info",
  done: "success",
  blocked: "danger",
};

const FLAG_LABELS: Record<DigestItem["reason"], string> = {
  "needs-user": "Needs a person",
  "next-check-due": "Check is due",
  "ready-to-advance": "Ready to advance",
  stale: "Stale",
};

/** Only HTTP and HTTPS addresses become links, because another scheme could run a script. */
function LinkItem({ link: { label, url, ref } }: { link: InitiativeLink }): JSX.Element {
  if (url && /^https?:\/\//i.test(url))
    return (
      <a href={url} target="_blank" rel="noreferrer">
        {label}
      </a>
    );
  return <span>{[label, url ?? ref].filter(Boolean).join(": ")}</span>;
}

function AdvanceButton({ initiative: { id, phases, currentPhaseIndex } }: { initiative: Initiative }): JSX.Element {
  const phase = phases[currentPhaseIndex]!;
  const isPending = phase.status === "pending";
  return (
    <Button variant="small" icon={isPending ? "next" : "check"} onClick={() => initiativesClient.advance(id)}>
      {isPending ? "Start" : "Complete"} phase {currentPhaseIndex + 1}
    </Button>
  );
}

export function InitiativeCard({
  initiative,
  flags,
}: {
  initiative: InitiativeRecord;
  flags: DigestItem[];
}): JSX.Element {
  const { isOperator } = useDashboard();
  const {
    id,
    title,
    description,
    status,
    phases,
    needsUser,
    needsUserReason,
    blockers,
    links,
    nextCheckAt,
    lastTouchedAt,
  } = initiative;
  const { owner, costUsd } = initiative;
  const badges = [
    status !== "active" && <Badge tone={status === "completed" ? "success" : "neutral"}>{formatLabel(status)}</Badge>,
    flags.map(({ reason, detail }) => (
      <span key={reason} title={detail}>
        <Badge tone="warning">{FLAG_LABELS[reason]}</Badge>
      </span>
    )),
  ];
  return (
    <Card title={title} actions={badges}>
      <div class="card-body stack">
        {description && <p class="muted multiline">{description}</p>}
        <ol class="phase-list">
          {phases.map((phase, index) => (
            <li key={phase.id} class={`tone-${PHASE_TONES[phase.status]}`}>
              <p class="strong">
                {index + 1}. {phase.name}
              </p>
              <p class="hint">
                {formatLabel(phase.status)}
                {phase.summary && ` · ${phase.summary}`}
              </p>
            </li>
          ))}
        </ol>
        {needsUser && (
          <Notice tone="warning" icon="info">
            Decision: {needsUserReason ?? "no reason is given."}
          </Notice>
        )}
        {blockers.map((blocker) => (
          <Notice key={blocker} tone="neutral">
            Blocker: {blocker}
          </Notice>
        ))}
        {links.length > 0 && (
          <p class="link-list">
            {links.map((link) => (
              <LinkItem link={link} />
            ))}
          </p>
        )}
      </div>
      <div class="card-footer">
        <p class="muted">
          <code>{id}</code>
          {owner && ` · owned by ${owner}`}
          {costUsd > 0 && ` · ${formatAmount(costUsd)} spent`} · updated <Time at={lastTouchedAt} isRelative />
          {nextCheckAt && (
            <>
              {" "}
              · next check <Time at={nextCheckAt} isRelative />
            </>
          )}
        </p>
        {isOperator && (
          <div class="actions">
            <Button
              variant="quiet small"
              label={`Edit ${title}`}
              onClick={() => showDialog(<InitiativeDialog initiative={initiative} />)}
            >
              Edit
            </Button>
            {status === "active" && <AdvanceButton initiative={initiative} />}
          </div>
        )}
      </div>
    </Card>
  );
}
