"""Every test of the sandbox runs on both backends, except these, which need what only namespaces give.

The key is the row of the table in docs/landlock.md that tells users of the difference.
"""

DIFFERENCES = {
    # Landlock would have to grant all of the host's /tmp, or none of it.
    "`/tmp`": (
        "test_a_worktree_in_the_commands_own_tmp",
        "test_links_there_lead_nowhere",
        "test_the_hook_leads_an_agents_own_reader_there",
        "test_the_tools_open_what_a_command_left",
    ),
    # Nothing can be put at the real home's path.
    "The home folder": ("test_a_home_behind_a_link", "test_a_variable_that_moves_a_cache_is_honoured"),
    # The project's copy is at another path, and pnpm notes that path in `node_modules`.
    "Package caches": (
        "test_a_cache_on_another_disk_behind_a_link",
        "test_pnpm_on_both_sides_keeps_node_modules",
    ),
    # A grant on a folder holds for all below it.
    "A root that holds pathguard's own files": (
        "test_pathguards_own_files_inside_a_root",
        "test_the_authoritys_key_stays_outside",
        "test_an_agent_cannot_grant_anything",
        "test_a_home_that_is_a_read_only_root_still_has_caches",
    ),
    "A device in a root": ("TestDevices::test_one_in_a_granted_folder_names_the_flag",),
    "Settings read at their real path": ("test_an_account_that_no_file_lists_has_its_name",),
    "What can be seen": ("test_the_only_interface_is_the_loopback", "test_system_folders_are_read_only"),
    "Port numbers": (
        "test_a_commands_own_server_on_that_port_is_never_taken_for_the_host",
        "test_a_port_that_the_user_holds_stops_no_command",
    ),
    "Datagrams": ("test_rubbish_does_not_stop_the_resolver",),
    # Each command's broker knows only its own gateway, which is the stricter.
    "The proxy": ("test_commands_without_it_cannot_borrow_the_proxy",),
    "Limits": ("test_files_in_memory",),
    "Protected files": (
        "test_existing_names_are_locked",
        "test_under_another_listener_it_falls_back_and_says_why",
        "test_the_same_as_without_the_broker",  # without it, far less works
    ),
}
# These are about bubblewrap or a mount, and not about a promise.
MECHANISMS = (
    "test_a_home_that_holds_a_mount",
    "test_pnpms_store_on_the_projects_own_disk",
    "test_without_overlays_caches_are_private_and_that_is_said",
    "test_a_backend_that_was_asked_for_is_not_replaced",
    "test_the_view_outlives_the_command_that_mounted_it",
)
NEEDING_NAMESPACES = [name for names in (*DIFFERENCES.values(), MECHANISMS) for name in names]
# Left out as in a container, where they cannot work.
NEEDING_A_HOST = (
    # These call `unshare`, `mknod` or `chown`.
    "test_the_broker_agrees_with_the_kernel", "test_every_trapped_call_both_works_and_fails_in_the_sequences",
    "test_a_full_disk", "test_a_full_state_disk_stops_the_change_and_the_rewind", "test_no_new_namespaces",
    "test_landlock_takes_over_where_user_namespaces_are_forbidden",
    "test_run_leaves_nothing_to_a_containers_first_process", "test_system_secrets_are_hidden_even_from_root",
    "test_one_outside_is_read_and_written_but_not_changed", "test_a_closed_folder_is_explained",
    "test_a_procfs_inside_a_root_is_not_read", "test_a_file_of_the_systems_gives_its_stand_in",
    # This needs `pidfd_getfd`.
    "test_a_socket_and_a_file_with_an_offset_are_told_too",
    # These need native reads, and there the broker is set to make every open.
    "test_reads_reach_the_broker_only_beside_a_denied_file",
    "test_landlock_says_that_it_cannot_hide_a_new_secret_while_reads_are_native",
)  # fmt: skip


def is_among(names, test_id):
    return any(test_id.partition("[")[0].endswith(f"::{name}") for name in names)
