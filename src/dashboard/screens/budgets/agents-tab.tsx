import type { JSX } from "preact";
import type { AgentList, AgentView } from "../../../contracts/agents";
import { Button } from "../../components/button";
import { showDialog } from "../../components/dialog";
import { SearchField } from "../../components/fields";
import { Card, EmptyState } from "../../components/layout";
import { AgentName, TagList } from "../../components/names";
import { QueryResult } from "../../components/query-result";
import { NoMatchState, NumberedPager, Table, usePageRequest } from "../../components/table";
import { Time } from "../../components/time";
import { connection } from "../../lib/api";
import { useDashboard } from "../../lib/context";
import { POLL_INTERVAL_MS, useQuery } from "../../lib/query";
import { buildHref } from "../../lib/route";
import { AgentDialog, RevokeDialog, RotateDialog } from "./agent-dialogs";
import { showCapsDialog } from "./caps-dialog";

function AgentActions({ agent }: { agent: AgentView }): JSX.Element {
  const { name } = agent;
  return (
    <div class="actions">
      <Button variant="quiet small" label={`Edit ${name}`} onClick={() => showDialog(<AgentDialog agent={agent} />)}>
        Edit
      </Button>
      <Button variant="quiet small" label={`Caps of ${name}`} onClick={() => showCapsDialog(`agent:${name}`)}>
        Caps
      </Button>
      <Button variant="quiet small" label={`Rotate ${name}`} onClick={() => showDialog(<RotateDialog name={name} />)}>
        Rotate
      </Button>
      <Button
        variant="quiet small danger-text"
        label={`Revoke ${name}`}
        onClick={() => showDialog(<RevokeDialog name={name} />)}
      >
        Revoke
      </Button>
    </div>
  );
}

function LastUse({ agent: { lastUsedAt, previousTokens } }: { agent: AgentView }): JSX.Element {
  return (
    <>
      {lastUsedAt === null ? <span class="muted">Never</span> : <Time at={lastUsedAt} isRelative />}
      {previousTokens.map(({ expiresAt }) => (
        <p key={expiresAt} class="hint">
          A previous token expires <Time at={expiresAt} isRelative />
        </p>
      ))}
    </>
  );
}

export function AgentsTab(): JSX.Element {
  const { isOperator } = useDashboard();
  const request = usePageRequest();
  const query = useQuery(
    () => connection.get<AgentList>("/routing-spend/agents", request),
    request,
    POLL_INTERVAL_MS.report,
  );
  return (
    <>
      <div class="toolbar">
        <SearchField label="Search agents" />
      </div>
      <Card>
        <QueryResult query={query}>
          {({ agents, total }) => (
            <>
              <Table
                label="Agents"
                rows={agents}
                getKey={({ name }) => name}
                emptyState={
                  request.search ? (
                    <NoMatchState />
                  ) : (
                    <EmptyState title="No agents yet">
                      Each agent gets its own token, and can have its own caps.
                    </EmptyState>
                  )
                }
                columns={[
                  {
                    title: "Agent",
                    kind: "wide",
                    render: ({ name, tags }) => [
                      <a href={buildHref("spend", { agent: name, by: "model" })}>
                        <AgentName name={name} />
                      </a>,
                      " ",
                      <TagList tags={tags} />,
                    ],
                  },
                  {
                    title: "Models",
                    render: ({ allowedModels }) =>
                      allowedModels ? (
                        <span class="clamped">{allowedModels.join(", ")}</span>
                      ) : (
                        <span class="muted">All</span>
                      ),
                  },
                  { title: "Last used", render: (agent) => <LastUse agent={agent} /> },
                  { title: "Added", render: ({ addedAt }) => <Time at={addedAt} /> },
                  isOperator && {
                    title: "Actions",
                    kind: "actions",
                    render: (agent) => <AgentActions agent={agent} />,
                  },
                ]}
              />
              <NumberedPager totalCount={total!} />
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}
