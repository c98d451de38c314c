CREATE TABLE public.done (
    n integer,
    note text DEFAULT 'none'::text
);
CREATE TABLE public.millrace_commits (
    writer uuid NOT NULL,
    run text NOT NULL,
    batch bigint NOT NULL
);
CREATE TABLE public.millrace_staged (
    writer uuid NOT NULL,
    batch bigint NOT NULL,
    part integer NOT NULL,
    run text NOT NULL,
    sink text NOT NULL,
    attempt bigint NOT NULL,
    columns json NOT NULL,
    rows json NOT NULL
);
CREATE TABLE public.owed (
    n integer,
    note text DEFAULT 'none'::text
);
INSERT INTO public.done VALUES (0, 'none');
INSERT INTO public.done VALUES (2, 'none');
INSERT INTO public.done VALUES (4, 'none');
INSERT INTO public.done VALUES (6, 'none');
INSERT INTO public.done VALUES (8, 'none');
INSERT INTO public.done VALUES (1, 'odd');
INSERT INTO public.done VALUES (3, 'odd');
INSERT INTO public.done VALUES (5, 'odd');
INSERT INTO public.done VALUES (7, 'odd');
INSERT INTO public.done VALUES (9, 'odd');
INSERT INTO public.millrace_commits VALUES ('2e5206bf-691c-4af9-b1b0-b72a2fb8fe9a', '60d46ad3309544bc85eed6e8b8f4dc23', 1);
INSERT INTO public.millrace_staged VALUES ('50be5c43-f416-4dce-bfe0-89ddc1ccce6c', 1, 1, '60d46ad3309544bc85eed6e8b8f4dc23', 'owed', 1, '["n"]', '[{"0":"0"},{"0":"2"},{"0":"4"},{"0":"6"},{"0":"8"}]');
INSERT INTO public.millrace_staged VALUES ('50be5c43-f416-4dce-bfe0-89ddc1ccce6c', 1, 2, '60d46ad3309544bc85eed6e8b8f4dc23', 'owed', 1, '["n","note"]', '[{"0":"1","1":"odd"},{"0":"3","1":"odd"},{"0":"5","1":"odd"},{"0":"7","1":"odd"},{"0":"9","1":"odd"}]');
ALTER TABLE ONLY public.millrace_commits
    ADD CONSTRAINT millrace_commits_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY public.millrace_staged
    ADD CONSTRAINT millrace_staged_pkey PRIMARY KEY (writer, batch, part);
