import type { ComponentChildren, JSX } from "preact";
import { useRef } from "preact/hooks";
import type { ListPageQuery } from "../../contracts/list-page";
import { useDebouncedValue } from "../lib/debounced-value";
import { formatCount } from "../lib/format";
import { type RouteParameters, updateRoute, useRoute } from "../lib/route";
import { Icon } from "./icon";
import { EmptyState } from "./layout";

export interface Column<Row> {
  title: string;
  /** `number` aligns right. `wide` takes a whole line on a narrow screen. `actions` hides the title. */
  kind?: "number" | "wide" | "actions";
  render: (row: Row) => ComponentChildren;
}

interface TableProps<Row> {
  label: string;
  /** `false` stands for a column that is not shown. */
  columns: (Column<Row> | false)[];
  rows: Row[];
  getKey(row: Row): string | number;
  /** Rendered if `rows` is empty. */
  emptyState?: JSX.Element;
}

export const PAGE_SIZE = 25;

export function Table<Row>({ label, columns, rows, getKey, emptyState }: TableProps<Row>): JSX.Element {
  if (rows.length === 0 && emptyState) return emptyState;
  const shownColumns = columns.filter((column) => column !== false);
  return (
    <table aria-label={label}>
      <thead>
        <tr>
          {shownColumns.map(({ title, kind }) => (
            <th key={title} scope="col" class={kind && `cell-${kind}`}>
              <span class={kind === "actions" ? "visually-hidden" : undefined}>{title}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={getKey(row)}>
            {shownColumns.map(({ title, kind, render }) => (
              <td key={title} class={kind && `cell-${kind}`} data-title={title}>
                {render(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

interface PagerProps {
  description?: string;
  previousLabel?: string;
  /** Undefined on the first page. */
  onPrevious?(): void;
  /** Undefined on the last page. */
  onNext?(): void;
}

function Pager({ description, previousLabel = "Previous", onPrevious, onNext }: PagerProps): JSX.Element | null {
  if (!onPrevious && !onNext) return null;
  return (
    <div class="pager">
      <span class="muted">{description}</span>
      <button class="button small" disabled={!onPrevious} onClick={onPrevious}>
        <Icon name="previous" />
        {previousLabel}
      </button>
      <button class="button small" disabled={!onNext} onClick={onNext}>
        Next
        <Icon name="next" />
      </button>
    </div>
  );
}

/** Pages through a list that the API pages, with the cursor in the route's `before`. */
export function CursorPager({ nextCursor }: { nextCursor: string | number | null | undefined }): JSX.Element {
  const { before } = useRoute().parameters;
  return (
    <Pager
      previousLabel="First"
      onPrevious={before ? () => updateRoute({}) : undefined}
      onNext={nextCursor == null ? undefined : () => updateRoute({ before: String(nextCursor) })}
    />
  );
}

const getPageNumber = ({ page = "" }: RouteParameters): number => Math.max(1, parseInt(page) || 1);

/** The route's `search` and `page`, as the query of a list that the API searches and pages. */
export function usePageRequest(): ListPageQuery {
  const { parameters } = useRoute();
  const search = useDebouncedValue(parameters.search);
  const requestRef = useRef<ListPageQuery>({});
  // The first keystroke also resets the page, which must not be requested with the previous search.
  if (search === parameters.search)
    requestRef.current = { search, limit: PAGE_SIZE, offset: (getPageNumber(parameters) - 1) * PAGE_SIZE };
  return requestRef.current;
}

export function NumberedPager({ totalCount }: { totalCount: number }): JSX.Element {
  const pageNumber = getPageNumber(useRoute().parameters);
  const [startIndex, endIndex] = [(pageNumber - 1) * PAGE_SIZE, Math.min(pageNumber * PAGE_SIZE, totalCount)];
  return (
    <Pager
      description={
        startIndex < endIndex
          ? `${formatCount(startIndex + 1)}–${formatCount(endIndex)} of ${formatCount(totalCount)}`
          : undefined
      }
      onPrevious={pageNumber > 1 ? () => updateRoute({ page: String(pageNumber - 1) }) : undefined}
      onNext={endIndex < totalCount ? () => updateRoute({ page: String(pageNumber + 1) }) : undefined}
    />
  );
}

export const NoMatchState = (): JSX.Element => <EmptyState icon="search" title="Nothing matches" />;

interface PagedListProps<Item> {
  items: Item[];
  getSearchText(item: Item): string;
  children(pageItems: Item[]): JSX.Element;
}

/** Renders the route's `page` of the items that match its `search`. */
export function PagedList<Item>({ items, getSearchText, children }: PagedListProps<Item>): JSX.Element {
  const { parameters } = useRoute();
  const terms = (parameters.search ?? "").toLowerCase().split(/\s+/);
  const matches = items.filter((item) => terms.every((term) => getSearchText(item).toLowerCase().includes(term)));
  const startIndex = (getPageNumber(parameters) - 1) * PAGE_SIZE;
  const pageItems = matches.slice(startIndex, startIndex + PAGE_SIZE);
  return (
    <>
      {pageItems.length === 0 && items.length > 0 ? <NoMatchState /> : children(pageItems)}
      <NumberedPager totalCount={matches.length} />
    </>
  );
}

export function PagedTable<Row>({
  rows,
  getSearchText,
  ...tableProps
}: TableProps<Row> & { getSearchText(row: Row): string }): JSX.Element {
  return (
    <PagedList items={rows} getSearchText={getSearchText}>
      {(pageRows) => <Table {...tableProps} rows={pageRows} />}
    </PagedList>
  );
}
