import type { JSX } from "preact";

export function Brand(): JSX.Element {
  return (
    <span class="brand">
      <img src={document.querySelector<HTMLLinkElement>("link[rel=icon]")!.href} alt="" width={26} height={26} />
      Purser
    </span>
  );
}
