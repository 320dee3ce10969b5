import type { JSX } from "preact";
import { TextBlock } from "../../components/layout";

// In chat it marks the kind of message. Here a badge does.
const LEADING_EMOJI_PATTERN = /^\p{Extended_Pictographic}\ufe0f? /u;
const MAX_EXPANDED_LINE_COUNT = 3;

/** The first line is the heading. The others are collapsed if there are many. */
export function EntryText({ text }: { text: string }): JSX.Element {
  const [heading, ...lines] = text.replace(LEADING_EMOJI_PATTERN, "").split(/\n+/);
  if (lines.length <= MAX_EXPANDED_LINE_COUNT)
    return (
      <>
        <p>{heading}</p>
        <p class="hint multiline">{lines.map((line) => line.trim()).join("\n")}</p>
      </>
    );
  return (
    <details>
      <summary>{heading}</summary>
      <TextBlock label="Whole entry">{text}</TextBlock>
    </details>
  );
}
