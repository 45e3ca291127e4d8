// Adds this browser's key to the dashboard's web socket. See browser_key.py.
{
  const name = "evalcore_key";
  const key = localStorage.getItem(name) ?? "";

  // The cookie may come from a sign-in on another port. Without the right key, show the form.
  fetch(location.pathname, {method: "HEAD", headers: {"X-Evalcore-Key": key || "none"}, cache: "no-store"}).then(
    (response) => {
      if (response.status !== 403) return;
      const form = new URL(location);
      form.searchParams.set("token", "");
      location.replace(form);
    },
  );

  window.WebSocket = class extends WebSocket {
    constructor(address, protocols) {
      const url = new URL(address, location);
      if (url.host === location.host) url.searchParams.set(name, key);
      super(url, protocols);
    }
  };
}
