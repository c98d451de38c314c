// Which page the address names.
import { useEffect, useState } from "preact/hooks";

/** The part of the address between `#` and `?`, such as `#/cluster`. */
export function useRoute(): string {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => {
      setHash(location.hash);
      document.querySelector("main")?.focus({ preventScroll: true });
      scrollTo(0, 0);
    };
    addEventListener("hashchange", follow);
    setHash(location.hash);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return hash.split("?")[0] || "#/";
}

/** The overview's filter. The address holds it, so that Back, a reload and a link all keep it. */
export function useFilter(): [string, (filter: string) => void] {
  const read = (): string => new URLSearchParams(location.hash.split("?")[1]).get("filter") ?? "";
  const [filter, setFilter] = useState(read);
  useEffect(() => {
    const follow = (): void => setFilter(read());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const change = (text: string): void => {
    setFilter(text);
    history.replaceState(null, "", text ? `#/?${new URLSearchParams({ filter: text })}` : "#/");
  };
  return [filter, change];
}
