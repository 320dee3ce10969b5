import type { ComponentChildren, JSX } from "preact";
import type { DigestItem } from "../../../contracts/initiatives/initiative";
import type { Status } from "../../../contracts/status";
import { Icon, type IconName } from "../../components/icon";
import { Badge, Card, EmptyState, type Tone } from "../../components/layout";
import { QueryResult } from "../../components/query-result";
import { UnfreezeButton } from "../../dialogs/freeze-buttons";
import { TopUpButton } from "../../dialogs/top-up-dialog";
import { initiativesClient } from "../../lib/api";
import { rankCapUsages, splitScope, WARNING_RATIO } from "../../lib/budgets";
import { useDashboard } from "../../lib/context";
import { capitalizeText, formatAmount, formatCountedNoun, formatElapsedTime, formatPercent } from "../../lib/format";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildHref } from "../../lib/route";

interface AttentionItem {
  tone: Tone;
  icon: IconName;
  title: string;
  detail?: string | null;
  href?: string;
  /** Shown only to an operator. */
  action?: ComponentChildren;
}

const MAX_ITEMS_PER_KIND = 3;

/** Replaces the items beyond `MAX_ITEMS_PER_KIND` with one link. */
function limitItems(items: AttentionItem[], noun: string, href: string, totalCount = items.length): AttentionItem[] {
  const omittedCount = totalCount - MAX_ITEMS_PER_KIND;
  if (omittedCount <= 0) return items;
  return [
    ...items.slice(0, MAX_ITEMS_PER_KIND),
    { tone: "neutral", icon: "plus", title: formatCountedNoun(omittedCount, `more ${noun}`), href },
  ];
}

function listProblemItems({ problems, workerProblems, doors, jobs }: Status): AttentionItem[] {
  return [
    ...problems.map((problem) => ({ title: "The worker is degraded", detail: problem })),
    ...workerProblems.map((problem) =>
      problem.kind === "setting"
        ? { title: "Workers disagree on a setting", detail: problem.setting }
        : {
            title: "A worker's clock is wrong",
            detail: `${problem.worker}, by ${formatElapsedTime(Math.abs(problem.skewMs))}`,
          },
    ),
    ...doors.flatMap(({ door, health }) =>
      health.state === "ok"
        ? []
        : { title: `Door ${door} is ${health.state}`, detail: health.problem && capitalizeText(health.problem) },
    ),
    ...jobs.flatMap(({ name, lastError, failuresInARow }) =>
      failuresInARow > 0 ? { title: `Job ${name} is failing`, detail: lastError } : [],
    ),
  ].map((item) => ({ tone: "danger", icon: "warning", ...item }));
}

function listAttentionItems(status: Status, digestItems: DigestItem[]): AttentionItem[] {
  const freezeItems = status.freezes.map(
    ({ scope, actor, reason }): AttentionItem => ({
      tone: "info",
      icon: "freeze",
      title: scope === "all" ? "All spend is frozen" : `${splitScope(scope).name} is frozen`,
      detail: reason ? `By ${actor}: ${reason}` : `By ${actor}`,
      action: <UnfreezeButton scope={scope} variant="small" />,
    }),
  );
  const capItems = rankCapUsages(status.budgets)
    .filter(({ ratio, capUsd }) => ratio >= WARNING_RATIO && capUsd > 0)
    .map(
      ({ budget: { scope }, windowName, ratio, capUsd, committedUsd }): AttentionItem => ({
        tone: ratio >= 1 ? "danger" : "warning",
        icon: "budgets",
        title: `${scope === "all" ? "Spend" : splitScope(scope).name} is at ${formatPercent(ratio)} of its ${windowName} cap`,
        detail: `${formatAmount(Math.max(0, capUsd - committedUsd))} of ${formatAmount(capUsd)} is left`,
        action: <TopUpButton scope={scope} variant="small" />,
      }),
    );
  const reviewItems = status.flows.needSomeone.map(
    ({ flowId, goal, question }): AttentionItem => ({
      tone: "warning",
      icon: "flows",
      title: goal,
      detail: question,
      href: buildHref("flows", { id: flowId }),
    }),
  );
  const initiativeItems = digestItems.map(
    ({ initiativeId, title, detail }): AttentionItem => ({
      tone: "warning",
      icon: "initiatives",
      title,
      detail,
      href: buildHref("initiatives", { search: initiativeId }),
    }),
  );
  return [
    ...listProblemItems(status),
    ...limitItems(freezeItems, "freeze", buildHref("budgets")),
    ...limitItems(capItems, "cap", buildHref("budgets")),
    ...limitItems(reviewItems, "review", buildHref("flows", { show: "review" }), status.flows.needSomeoneCount),
    ...limitItems(initiativeItems, "initiative flag", buildHref("initiatives")),
    ...status.nextSteps.map(
      (step): AttentionItem => ({
        tone: "neutral",
        icon: "info",
        title: "Finish the setup",
        detail: capitalizeText(step.replaceAll("`", '"')),
      }),
    ),
  ];
}

export function AttentionCard(): JSX.Element {
  const { status, isOperator } = useDashboard();
  const digestQuery = useQuery(() => initiativesClient.digest(), null, POLL_INTERVAL_MS.report);
  const items = listAttentionItems(status, digestQuery.result ?? []);
  return (
    <Card title="Needs attention" actions={items.length > 0 && <Badge>{items.length}</Badge>}>
      <ul class="item-list">
        {items.map(({ tone, icon, title, detail, href, action }) => (
          <li key={`${title} ${detail} ${href}`}>
            <span class={`item-icon tone-${tone}`}>
              <Icon name={icon} />
            </span>
            <div class="item-text">
              <p class="strong clamped">{href ? <a href={href}>{title}</a> : title}</p>
              <p class="muted clamped">{detail}</p>
            </div>
            {isOperator && action}
          </li>
        ))}
      </ul>
      <QueryResult query={digestQuery}>
        {() => items.length === 0 && <EmptyState icon="success" title="Nothing needs attention" />}
      </QueryResult>
    </Card>
  );
}
