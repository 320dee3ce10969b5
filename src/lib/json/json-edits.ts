import type { JsonNode } from "./json-node";

/** A member's name, or its name and alias. */
export type MemberName = string | readonly [name: string, alias: string];

const getNameAndAlias = (name: MemberName): readonly [string, string?] => (typeof name === "string" ? [name] : name);

/** Edits a JSON body and preserves all other bytes, since a provider's prompt cache depends on them. */
export class JsonEdits {
  private readonly edits: { start: number; end: number; text: string }[] = [];

  constructor(readonly body: JsonNode) {}

  get isEmpty(): boolean {
    return this.edits.length === 0;
  }

  /** Sets the member at `path` to `value`, creating any missing intermediate objects. */
  set(path: readonly MemberName[], value: string | number | boolean, parent = this.body): void {
    const [firstName, ...remainingPath] = path;
    const [name, alias] = getNameAndAlias(firstName!);
    const member = parent.getMember(name, alias);
    if (member?.isObject && remainingPath.length > 0) return this.set(remainingPath, value, member);

    const text = JSON.stringify(
      remainingPath.reduceRight<unknown>((inner, memberName) => ({ [getNameAndAlias(memberName)[0]]: inner }), value),
    );
    if (member) return void this.edits.push({ start: member.start, end: member.end, text });
    const offset = parent.end - 1;
    const comma = parent.hasChildren || this.edits.some(({ start }) => start === offset) ? "," : "";
    this.edits.push({ start: offset, end: offset, text: `${comma}"${name}":${text}` });
  }

  /** Returns the edited body as chunks that share the original buffer's memory. */
  apply(): Buffer[] {
    const { bytes } = this.body;
    const chunks: Buffer[] = [];
    let offset = 0;
    for (const { start, end, text } of this.edits.sort((a, b) => a.start - b.start)) {
      chunks.push(bytes.subarray(offset, start), Buffer.from(text));
      offset = end;
    }
    return [...chunks, bytes.subarray(offset)];
  }
}

/** Returns the chunks of a new JSON object with `model: modelId` and those of `names` that `body` has. */
export function extractMembers(body: JsonNode, modelId: string, names: readonly MemberName[]): Buffer[] {
  const members = names.flatMap((memberName) => {
    const [name, alias] = getNameAndAlias(memberName);
    const value = body.get(name, alias);
    return value ? [Buffer.from(`,"${name}":`), value.source] : [];
  });
  return [Buffer.from(`{"model":${JSON.stringify(modelId)}`), ...members, Buffer.from("}")];
}
