"""A retry can excuse a failure only by passing."""


def test_a_test_that_fails_and_is_skipped_on_its_retry_has_failed(workspace):
    workspace.add_file(
        "shop:unit",
        """
        tries = []

        def test_it():
            tries.append(1)
            assert len(tries) > 1
            pytest.skip("not this time")
        """,
    )

    run = workspace.tiercel("test", "--retries", "1", "--no-coverage")

    assert (run.exit_code, run.outcomes) == (1, {"test_it": "failure"})
